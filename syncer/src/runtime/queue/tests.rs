use std::time::Duration;

use super::*;

const STATUS: Operation = Operation::new(Side::Virtual, Resource::LEASE, "status");
const DELETE: Operation = Operation::new(Side::Host, Resource::LEASE, "delete");

fn item(namespace: &str, name: impl ToString) -> Item {
    Item {
        key: Address::in_virtual(Resource::LEASE, Key::new(namespace, &name.to_string())),
        controller: 0,
    }
}

fn push(queue: &mut Queue, item: Item, priority: Priority, operation: Operation) {
    let lane = Lane::new(priority, operation, item.key.key.namespace());
    queue.push(item, lane);
}

fn pop(queue: &mut Queue) -> Option<Item> {
    queue.pop(Priority::Background).map(|(item, _)| item)
}

/// Returns a queue with forty items of one namespace, whose lane is full.
fn clogged(operation: Operation) -> Queue {
    let mut queue = Queue::default();
    (0..40).for_each(|n| push(&mut queue, item("hung", n), Priority::Status, operation));
    let running = std::iter::from_fn(|| pop(&mut queue)).count();
    assert_eq!(running, Priority::Status.usual_in_flight());
    queue
}

#[test]
fn an_item_pushed_while_it_runs_runs_once_more_afterwards() {
    let (mut queue, a) = (Queue::default(), item("ns", "a"));
    push(&mut queue, a.clone(), Priority::Status, STATUS);
    assert_eq!(pop(&mut queue), Some(a.clone()));
    push(&mut queue, a.clone(), Priority::Status, STATUS);
    push(&mut queue, a.clone(), Priority::Status, DELETE);
    assert_eq!(pop(&mut queue), None);
    queue.finish(&a);
    assert_eq!((pop(&mut queue), pop(&mut queue)), (Some(a.clone()), None));
    queue.finish(&a);
    assert_eq!(queue.len(), 0);
}

#[test]
fn items_run_by_priority_and_then_in_order_and_a_stop_skips_the_lower_ones() {
    let mut queue = Queue::default();
    for (name, priority) in [
        ("c", Priority::Create),
        ("b", Priority::Status),
        ("a", Priority::Status),
    ] {
        push(&mut queue, item("ns", name), priority, STATUS);
    }
    let urgent = std::iter::from_fn(|| queue.pop(Priority::Start)).map(|(item, _)| item);
    assert_eq!(
        urgent.collect::<Vec<_>>(),
        [item("ns", "b"), item("ns", "a")]
    );
    assert_eq!(pop(&mut queue), Some(item("ns", "c")));
}

#[test]
fn a_clogged_lane_leaves_room_for_other_namespaces_operations_and_what_works() {
    for lane in [
        Lane::new(Priority::Status, STATUS, "other"),
        Lane::new(Priority::Status, DELETE, "hung"),
        Lane::new(Priority::Status, STATUS, "hung").failing(true),
    ] {
        let mut queue = clogged(STATUS);
        queue.push(item("any", "bystander"), lane);
        assert_eq!(pop(&mut queue), Some(item("any", "bystander")));
    }
}

#[test]
fn namespaces_take_turns_and_requests_in_flight_are_bounded() {
    let mut queue = Queue::default();
    for namespace in 0..100 {
        (0..3).for_each(|n| {
            push(
                &mut queue,
                item(&namespace.to_string(), n),
                Priority::Create,
                STATUS,
            )
        });
    }
    let mut served = BTreeSet::new();
    while served.len() < 100 {
        let running: Vec<_> = std::iter::from_fn(|| pop(&mut queue)).collect();
        assert_eq!(running.len(), MOST_IN_FLIGHT);
        for item in running {
            assert!(served.len() == 100 || served.insert(item.key.key.namespace().to_owned()));
            queue.finish(&item);
        }
    }
}

#[test]
fn an_item_that_needs_a_full_lane_gives_up_its_own_and_waits_there() {
    let (mut queue, late) = (clogged(DELETE), item("hung", "late"));
    push(&mut queue, late.clone(), Priority::Status, STATUS);
    assert_eq!(pop(&mut queue), Some(late.clone()));
    assert!(!queue.change_lanes(&late, DELETE, false));
    queue.finish(&late);
    assert_eq!(pop(&mut queue), None);
    let mut order = Vec::new();
    for n in 0..40 {
        queue.finish(&item("hung", n));
        order.extend(pop(&mut queue));
    }
    assert_eq!(order.last(), Some(&late));
}

#[tokio::test(start_paused = true)]
async fn a_pause_stops_only_its_lane() {
    let (mut queue, until) = (Queue::default(), Instant::now() + Duration::from_secs(5));
    push(
        &mut queue,
        item("ns", "throttled"),
        Priority::Status,
        STATUS,
    );
    let throttled = pop(&mut queue).unwrap();
    queue.pause_lane_of(&throttled, until);
    queue.finish(&throttled);
    push(&mut queue, item("ns", "next"), Priority::Status, STATUS);
    push(&mut queue, item("ns", "delete"), Priority::Status, DELETE);

    assert_eq!(queue.resume_lanes(Instant::now()), Some(until));
    assert_eq!(
        (pop(&mut queue), pop(&mut queue)),
        (Some(item("ns", "delete")), None)
    );
    assert_eq!(queue.resume_lanes(until), None);
    assert_eq!(pop(&mut queue), Some(item("ns", "next")));
}
