//! A seeded generator of expressions, from the forms in `grammar.txt`.

use fastrand::Rng;

/// An operand of another type is drawn from these. Maps are left out, since a loop over one has no fixed order.
const STRAYS: [char; 10] = ['B', 'I', 'U', 'D', 'S', 'Q', 'L', 'T', 'O', 'A'];

pub struct Grammar {
    forms: Vec<(char, &'static str)>,
    rng: Rng,
    /// These are the types of the enclosing loops' variables.
    variables: Vec<char>,
}

impl Grammar {
    pub fn new(seed: u64) -> Self {
        let lines = include_str!("grammar.txt").lines();
        let lines = lines.filter(|line| !line.is_empty() && !line.starts_with("//"));
        let forms = lines.flat_map(|line| {
            line[2..]
                .split(" ; ")
                .map(|form| (char::from(line.as_bytes()[0]), form))
        });
        Self {
            forms: forms.collect(),
            rng: Rng::with_seed(seed),
            variables: Vec::new(),
        }
    }

    /// Returns expressions that have each form in turn at their root. Each gives a list, in which
    /// what JSON would lose of the value is spelt out.
    pub fn expressions(&mut self, count: usize) -> Vec<String> {
        let mut roots = self.forms.clone();
        roots.retain(|(kind, form)| kind.is_uppercase() && form.contains('#'));
        let roots = roots.into_iter().cycle().take(count);
        let shown = roots.map(|(kind, form)| {
            let depth = [0, 0, 1, 2][self.rng.usize(..4)];
            let root = self.fill(form, depth);
            match kind {
                'I' | 'U' | 'A' => format!(
                    "[{root}].map(r, [dyn(r), dyn(type(r) == int), dyn(type(r) == double)])"
                ),
                'D' => format!("[{root}].map(r, [string(r), string(type(r) == double)])"),
                'Q' => format!("[string(({root}).asApproximateFloat())]"),
                'O' => format!("[?optional.none().or({root})]"),
                _ => format!("[{root}]"),
            }
        });
        shown.collect()
    }

    fn fill(&mut self, form: &str, depth: u8) -> String {
        let (outer, mut text, mut characters) = (self.variables.len(), String::new(), form.chars());
        while let Some(character) = characters.next() {
            match character {
                '#' => text += &self.operand(characters.next().unwrap(), depth),
                '@' => {
                    text += &format!("v{}", self.variables.len());
                    self.variables.extend(characters.next());
                }
                _ => text.push(character),
            }
        }
        self.variables.truncate(outer);
        text
    }

    fn operand(&mut self, kind: char, depth: u8) -> String {
        if kind.is_lowercase() {
            let depth = depth.max(self.rng.u8(..2));
            return self.any(kind, depth);
        }
        let stray = STRAYS[self.rng.usize(..STRAYS.len())];
        match (
            self.rng.u8(..100),
            self.variables.iter().rposition(|it| *it == kind),
        ) {
            (0..3, _) => format!("dyn({})", self.any(stray, depth)),
            (3..5, _) => format!("({})", self.any(stray, depth)),
            (5..10, _) => format!("dyn({})", self.any(kind, depth)),
            (10..70, Some(variable)) => format!("v{variable}"),
            _ => format!("({})", self.any(kind, depth)),
        }
    }

    /// At depth 0, a form has no operand but pieces of text.
    fn any(&mut self, kind: char, depth: u8) -> String {
        let is_leaf = |form: &str| {
            let mut operands = form.split('#').skip(1);
            !operands.any(|rest| rest.starts_with(|it: char| it == kind || it.is_uppercase()))
        };
        let forms = self
            .forms
            .iter()
            .filter(|(of, form)| *of == kind && (depth > 0 || is_leaf(form)));
        let (_, form) = *self.rng.choice(forms.collect::<Vec<_>>()).unwrap();
        self.fill(form, depth.saturating_sub(1))
    }
}
