from msgspec.structs import replace

from tenon_model.node import NodeClaim
from tenon_model.plan import Plan, Unschedulable
from tenon_model.pool import NodeBudget, NodePool
from tenon_scheduler import arbiter
from tenon_scheduler.batching import Batch, Outlook, Retries
from tenon_scheduler.committing import plan_records
from tenon_scheduler.stamp import Stamp
from tenon_scheduler.transitions.steps import node_step, outcomes, pod_step
from tenon_state.disruptions import Move, MoveStepped
from tenon_state.instances import Launch, PodsHandled
from tenon_state.objects import Admission, PodsAdmitted, ShapeKnown
from tests.support.views import SHAPE, commit, node_entry, place, view_of

POOL = NodePool("default", budgets=(NodeBudget("1"),))


def propose(view, name, *nodes, phase="Proposed"):
    commit(view.disruptions, MoveStepped(Move(name, "Empty", phase, nodes, 1.0, 0.0)))
    while move := arbiter.undecided(view):
        why = arbiter.objection(view, move, None, 0.0)
        commit(
            view.plans,
            *(arbiter.refusal(move, why) if why else arbiter.commitment(view, move, Stamp(5, 0.0))),
        )
    return view.plans.decisions[name].refusal


def test_a_committed_move_closes_its_nodes_and_counts_against_the_next():
    view = view_of(POOL, node_entry("a"), node_entry("b"))
    assert propose(view, "first", "a") == ""
    assert [each.node.closed for each in view.plans.nodes.values()] == [True, False]
    assert "budgets" in propose(view, "second", "b")


def test_a_move_is_refused_if_a_pod_has_been_planned_there_since():
    view = view_of(POOL, node_entry("a"))
    place(view, "d/late", "a", status="Planned")
    assert propose(view, "move", "a") == "a must stay: pods are on their way to it"
    assert not view.plans.nodes["a"].node.closed


def test_not_even_node_name_puts_a_pod_on_a_node_that_is_being_given_up():
    view = view_of(POOL, node_entry("a"), node_entry("b", "Launched"))
    propose(view, "move", "a")
    pinned = (PodsAdmitted(Admission("uid", SHAPE.id, node=name), [name]) for name in "ab")
    commit(view.objects, ShapeKnown(SHAPE), *pinned)
    assert [pod_step(view, name, Stamp(5, 0.0)).status for name in "ab"] == [
        "Unschedulable",
        "Planned",
    ]


def test_a_move_that_is_rolled_back_opens_its_nodes_again():
    view = view_of(POOL, node_entry("a"))
    propose(view, "move", "a")
    propose(view, "move", "a", phase="RolledBack")
    commit(view.plans, *arbiter.forget_an_ended_move(view, 0.0))
    assert view.plans.nodes["a"] == replace(
        node_entry("a"), backs_off_until=arbiter.ROLLBACK_BACKOFF_SECONDS
    )
    assert view.plans.decisions == {}


def test_a_node_passes_through_every_phase_even_if_the_launcher_is_ahead():
    view = view_of(POOL, planned := node_entry("a", "Planned"))
    commit(view.instances, Launch("a", "Ready", 0.0, node=planned.node, price=2.0))
    phases = []
    while step := node_step(view, "a", Stamp(5, 0.0)):
        commit(view.plans, step)
        phases.append(step.entry.phase)
    assert phases == ["Launched", "Ready"]
    assert view.plans.committed_price == 2.0


def test_a_binding_counts_only_for_the_placement_that_it_was_made_for():
    view = view_of(POOL, node_entry("a"))
    for pod in ("d/same", "d/moved"):
        place(view, pod, "a", status="Planned")
    handled = PodsHandled("id", "Bound", {"d/same": 1, "d/moved": 0, "d/gone": 1})
    assert [each.pod for each in outcomes(view, handled, Stamp(5, 0.0))] == ["d/same"]


def test_a_batch_closes_after_a_lull_or_at_its_longest_wait():
    batch = Batch(idle_seconds=1, max_seconds=2)
    assert batch.due_at(Outlook()) is None
    batch.add(["a"], 10)
    assert batch.due_at(Outlook()) == 11
    assert batch.due_at(Outlook(has_unknown_pods=True)) == 12
    batch.add(["b"], 11.5)
    assert batch.due_at(Outlook()) == 12
    assert list(batch.take()) == ["a", "b"]


def test_retries_rest_in_proportion_to_their_cost():
    retries = Retries()
    retries.begin(0)
    retries.end(2)
    assert retries.due_at() == 22
    retries.clear()
    assert retries.due_at() is None


def test_a_retry_that_fails_for_the_same_reason_is_no_news():
    view, solved = view_of(POOL), {"d/big": Admission("uid", SHAPE.id)}

    def tried(revision, why):
        plan = Plan([], [], [Unschedulable("d/big", "NoInstanceTypeFits", why)], [], 0.0)
        return plan_records(view, plan, solved, {}, Stamp(revision, float(revision)))

    commit(view.plans, *tried(1, "too large"))
    assert tried(2, "too large") == []
    assert tried(3, "sold out") != []


def test_claims_whose_long_names_are_taken_get_different_ones():
    names = [f"{'p' * 57}-bc{ending}" for ending in ("ddd", "fff")]
    view = view_of(POOL, *map(node_entry, names))
    claims = [
        NodeClaim(name, POOL.name, "m", "a", "spot", 1.0, {}, {}, {}, {}, {}, 1.0, (), ("m",))
        for name in names
    ]
    plan = Plan(claims, [], [], [], 0.0)
    commit(view.plans, *plan_records(view, plan, {}, {POOL.name: POOL}, Stamp(5, 0.0)))
    assert len(view.plans.nodes) == 4
