from pathlib import Path

import pytest

from circlenet.tasks.hadoop_jobs import JOBS

INPUT_FILES = {
    "PAGES": '1,Al,cook,5,go\n2,"Bo,vet,5,chess,extra\n10,Cy,pilot,5,go\n3,short\n',
    "FOLLOWS": "1,1,2,9,x\n2,1,2,9,x\n3,10,2,9,x\n4,2,1,9,x\n5,1,10,9,x,y\n6,1\n",
    "ACTIVITY": "1,1,2,view,5000\n2,1,2,like,5001\n3,1,10,view,9\n4,10,2,view,100\n",
    "LISTS": "1 : 2 10 3\n2 : 1 10 3\n10 : 1\n4 :\n",
}
TASK_B_OUTPUT = '2,"Bo,vet,3\n10,Cy,pilot,1\n'
EXPECTED_OUTPUTS = {
    "TaskA": "chess\t1\ngo\t2\n",
    "TaskAOptimized": "chess\t1\ngo\t2\n",
    "TaskBSimple": TASK_B_OUTPUT,
    "TaskBOptimized": TASK_B_OUTPUT,
    "TaskCSimple": "Al\tcook\nCy\tpilot\n",
    "TaskDSimple": '1,Al\t1\n10,Cy\t1\n2,"Bo\t3\n',
    "TaskDOptimized": '1,Al,1\n2,"Bo,3\n10,Cy,1\n',
    "TaskESimple": "1\t3,2\n2\t0,0\n10\t1,1\n",
    "TaskFSimple": '2,"Bo,3\n',
    "TaskFOptimized": '2,"Bo,3\n',
    "TaskGSimple": '10,Cy\n2,"Bo\n',
    "TaskGOptimized": '2,"Bo\n10,Cy\n',
    "TaskHSimple": "1,Al\n10,Cy\n",
    "TaskHOptimized": "1,Al\n10,Cy\n",
    "Friend": "1 10\t2\n1 2\t10 3\n1 3\t2\n10 2\t1\n2 3\t1\n",
}
INTERMEDIATE_OUTPUTS = {
    "TMP_COUNT": "10\t1\n2\t3\n",
    "TMP_JOIN": '1,10,Cy,pilot\n3,2,"Bo,vet\n',
    "TMP_EDGES": "1\tF\n10\tF\n",
}
PART_NAMES = {
    "TaskDOptimized": "part-m-00000",
    "TaskGOptimized": "part-m-00000",
    "Friend": "part-00000",
}


def read_directory(directory):
    return {path.name: path.read_text() for path in Path(directory).iterdir()}


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.spark)])
@pytest.mark.parametrize("job", JOBS)
def test_job_writes_expected_part_files(cli, write, job, engine, request, tmp_path):
    if engine == "spark":
        request.getfixturevalue("spark")
    parameters = JOBS[job][0].split()
    # The JVM keeps the working directory that it started in.
    paths = [
        tmp_path
        / (
            write(parameter, INPUT_FILES[parameter])
            if parameter in INPUT_FILES
            else f"runs/{parameter}{index}"
        )
        for index, parameter in enumerate(parameters)
    ]
    arguments = [
        "GO" if parameter == "HOBBY" else path
        for parameter, path in zip(parameters, paths, strict=True)
    ]
    status, out, err = cli("job", f"circlenet.task.{job}", *arguments, "--engine", engine)
    assert (status, out.split()[:2]) == (0, [job, "took"]), err
    assert job == "Friend" or "Skipped 1 bad row of pages" in err
    for parameter, path in zip(parameters, paths, strict=True):
        if parameter == "OUT":
            assert read_directory(path) == {
                PART_NAMES.get(job, "part-r-00000"): EXPECTED_OUTPUTS[job],
                "_SUCCESS": "",
            }
        elif parameter in INTERMEDIATE_OUTPUTS:
            assert read_directory(path) == {
                "part-r-00000": INTERMEDIATE_OUTPUTS[parameter],
                "_SUCCESS": "",
            }
        elif parameter == "TMP":
            assert not path.exists()


def test_job_rejects_existing_output_and_invalid_arguments(cli, write):
    write("p.csv", INPUT_FILES["PAGES"])
    write("old/part-r-00000", "earlier")
    assert "already exists" in cli("job", "TaskA", "p.csv", "old").err
    assert "already exists" in cli("job", "TaskFOptimized", "p.csv", "p.csv", "old", "new").err
    assert cli("job", "TaskA", "p.csv")[::2] == (2, "Error: Usage: circlenet job TaskA PAGES OUT\n")
    assert cli("job", "TaskZ").status == 2
    assert read_directory("old") == {"part-r-00000": "earlier"}


def test_job_explains_plan(cli, write):
    inputs = [write(name, INPUT_FILES[name]) for name in ("PAGES", "FOLLOWS")]
    status, _, err = cli("job", "TaskHSimple", *inputs, "edges", "out", "--explain")
    assert (status, err.count("The simple plan:")) == (0, 1)
    assert "deduplicate edges: grouped by unordered pair" in err
    assert "CircleNet's own plans" in err and "`circlenet trace`" in err


def test_job_sorts_edges_by_pair_as_text(cli, write):
    write("p.csv", "".join(f"{id},N,J,5,go\n" for id in (1, 2, 3, 10)))
    write("f.csv", "1,1,2,9,x\n2,2,10,9,x\n3,3,1,9,x\n4,10,1,9,x\n")
    assert cli("job", "TaskHSimple", "p.csv", "f.csv", "edges", "out").status == 0
    # The keys are 1,10 then 1,2 then 1,3 then 10,2.
    assert read_directory("edges")["part-r-00000"] == "10\tF\n1\tF\n3\tF\n2\tF\n"


@pytest.mark.parametrize(
    ("task", "report"),
    [("TaskB", "top-pages"), ("circlenet.taskG.TaskGSimple", "inactive"), ("taskh", "one-way")],
)
def test_compare_accepts_job_name(cli, sample, task, report):
    status, out, err = cli("compare", sample, task)
    assert "CircleNet's own plans" in err and "`circlenet trace`" in err
    assert (status, out.count(f"\n{report},")) == (0, 2)
