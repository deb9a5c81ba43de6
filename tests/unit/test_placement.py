import classad2
import pytest

from orchestrator.core.submitting.placement import Slot, obstacle, request_cpus


def request(own, per_host, cores):
    job = classad2.ClassAd({"RequestCpus": classad2.ExprTree(request_cpus(own, per_host))})
    return job.lookup("RequestCpus").eval(job, classad2.ClassAd({"TotalCpus": float(cores)}))


@pytest.mark.parametrize("cores", [1, 2, 7, 8, 64, 96])
@pytest.mark.parametrize("per_host", [1, 2, 3, 5, 200])
def test_no_more_than_so_many_jobs_fit_a_machine(cores, per_host):
    assert 1 <= cores // request("1", per_host, cores) <= per_host


def test_a_jobs_own_larger_request_stands():
    assert (request("6", 3, 8), request("1", None, 8)) == (6, 8)


def slot(machine="a", startd="1", cpus=8):
    return Slot(machine=machine, startd=startd, cpus=cpus, machine_cpus=8)


def test_pools_where_it_cannot_be_enforced():
    assert obstacle([slot(), slot("b", "2", cpus=1)], 2) is None
    assert "too small" in obstacle([slot(cpus=1)] * 8, 2)
    assert "too small" in obstacle([slot(cpus=4)] * 2, None)
    assert "several startds" in obstacle([slot(), slot(startd="2")], 2)
    assert "no machines" in obstacle([], 2)
