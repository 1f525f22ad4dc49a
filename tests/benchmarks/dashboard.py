"""Measures the dashboard on a large cluster: what it costs intake, and how the page keeps up.

    python -m tests.benchmarks.dashboard [--nodes 5000] [--seconds 20] [--picture FILE]

Each node holds 30 pods. It needs Linux and Chromium.
"""

import argparse
import os
import statistics
import tempfile
import threading
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from time import monotonic, sleep

from playwright.sync_api import expect

from tests.benchmarks.bus import family, peak_mebibytes
from tests.support.browser import chromium, column, watched_page
from tests.support.harness import Tenon, eventually
from tests.support.objects import deployment, pod, pool

PODS_PER_NODE = 30
REPLICAS = 300
WATCHERS = 10
OVERVIEW = "/v1/clusters/default/overview"

SCROLLING = """async grid => {
  const work = [];
  for (let frame = 0; frame < 200; frame++) {
    await new Promise(requestAnimationFrame);
    const began = performance.now();
    grid.scrollTop += 120;
    grid.dispatchEvent(new Event("scroll"));
    grid.offsetHeight;
    work.push(performance.now() - began);
  }
  return work;
}"""
SORTING = """grid => [...grid.querySelectorAll(".head button")].map(button => {
  const began = performance.now();
  button.click();
  grid.offsetHeight;
  return performance.now() - began;
})"""


def fill(tenon, nodes):
    pods = nodes * PODS_PER_NODE
    apps = [deployment(f"app-{n}", REPLICAS, "260m") for n in range(pods // REPLICAS)]
    tenon.apply(pool(types=["m5.2xlarge"]), *apps)

    def is_settled():
        sleep(2)
        overview = tenon.get(OVERVIEW)
        billed = (overview["costSample"] or {}).get("pricePerHour")
        return not overview["waiting"]["pods"] and billed == overview["pricePerHour"]

    eventually(is_settled, 600)


def share_of_a_core(pid, seconds):
    """In percent, for a service and its workers."""

    def used():
        stats = (Path(f"/proc/{each}/stat").read_text() for each in family(pid))
        ticks = (int(n) for stat in stats for n in stat.rpartition(")")[2].split()[11:15])
        return sum(ticks) / os.sysconf("SC_CLK_TCK")

    before = used()
    sleep(seconds)
    return 100 * (used() - before) / seconds


@contextmanager
def meanwhile(*steps):
    """Repeats each step in a thread of its own."""
    over = threading.Event()

    def repeat(step):
        while not over.is_set():
            step()

    threads = [threading.Thread(target=repeat, args=[step]) for step in steps]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        over.set()
        for thread in threads:
            thread.join()


def measure_the_server(tenon, seconds):
    pids, names, sizes = tenon.children(), count(), []

    def add_a_pod():
        tenon.apply(pod(f"extra-{next(names)}", "1m"))
        sleep(0.2)

    yield "intake at rest, unwatched", share_of_a_core(pids["intake"], seconds), "% of a core"
    with meanwhile(add_a_pod):
        busy = share_of_a_core(pids["intake"], seconds)
    yield "intake with 5 new pods a second, unwatched", busy, "% of a core"
    watches = [tenon.open("GET", f"{OVERVIEW}?watch=true") for _ in range(WATCHERS)]
    yield "a watch's first line", max(len(each.readline()) for each in watches) / 1000, "kB"
    with meanwhile(*(lambda each=each: sizes.append(len(each.readline())) for each in watches)):
        with meanwhile(add_a_pod):
            busy = share_of_a_core(pids["intake"], seconds)
        yield f"intake with 5 new pods a second, {WATCHERS} watches", busy, "% of a core"
        yield "a later line, median", statistics.median(sizes) / 1000, "kB"
        sleep(seconds / 4)
        idle = share_of_a_core(pids["intake"], seconds)
        yield f"intake at rest, {WATCHERS} watches", idle, "% of a core"
    for watch in watches:
        watch.close()
    with meanwhile(add_a_pod):
        busy = share_of_a_core(pids["disruption"], seconds)
    yield "disruption with 5 new pods a second", busy, "% of a core"
    for name in ("intake", "disruption"):
        yield f"peak memory of {name}", peak_mebibytes(pids[name]), "MiB"


def measure_the_page(tenon, picture):
    with chromium() as browser, watched_page(browser) as page:
        began = monotonic()
        page.goto(tenon.url)
        expect(column(page, "name").first).to_be_visible()
        yield "from opening the page to its first rows", monotonic() - began, "s"
        grid = page.get_by_role("grid")
        yield "a frame of scrolling, median", statistics.median(grid.evaluate(SCROLLING)), "ms"
        yield "sorting and redrawing all, median", statistics.median(grid.evaluate(SORTING)), "ms"
        if picture:
            page.screenshot(path=picture, full_page=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--seconds", type=float, default=20, help="for each measure of CPU")
    parser.add_argument("--picture", help="where to save a screenshot")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder, Tenon(folder, "--sim-boot-time", "0s") as tenon:
        fill(tenon, options.nodes)
        overview = tenon.get(OVERVIEW)
        print(f"{len(overview['nodes']):,} nodes and {overview['pods']:,} pods")
        print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.2f}")
        page, server = (
            measure_the_page(tenon, options.picture),
            measure_the_server(tenon, options.seconds),
        )
        for measure, value, unit in chain(page, server):
            print(f"{measure:<52}{value:>10.1f} {unit}", flush=True)


if __name__ == "__main__":
    main()
