"""What the sweep makes of a node's health."""

from msgspec.structs import replace

from tenon_launcher.sweeping import health_changes
from tenon_model.launch import Instance
from tenon_state.instances import HealthProblem, Launch
from tenon_state.view import View
from tests.support.views import commit

IMPAIRED = Instance("i-1", "i-1", "n", "m5.large", "a", "on-demand", 0.0, impaired=True)


def problems(listed, reported):
    view = View()
    commit(view.instances, Launch("n", "Ready", 0.0, instance_id="i-1"))
    commit(view.instances, *health_changes(view, listed, reported, 100.0))
    return view.instances.health_problems


def test_a_failed_status_check_does_not_wait_out_the_toleration_of_a_node_that_is_not_ready():
    not_ready = {"n": HealthProblem("its condition Ready is Unknown", 1900.0)}
    assert problems([], not_ready) == not_ready
    assert problems([IMPAIRED], not_ready)["n"].repair_at <= 100.0


def test_another_instance_with_a_claims_tag_does_not_make_its_node_unhealthy():
    assert problems([replace(IMPAIRED, id="i-2")], {}) == {}
