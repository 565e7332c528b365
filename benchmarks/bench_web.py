"""From a web archive to text: how right it is, and its processor time beside datatrove's and resiliparse's alone."""

import shutil
import subprocess

from benchmarks.harness import measure, own_packages, peer

COPIES, FEWER = 20, 4  # datatrove takes 5 s for each copy, so it gets fewer, and its time is scaled
# What datatrove reads and extracts with. python-magic needs the system's libmagic.
NEEDS = (
    "trafilatura==2.4.0",
    "lxml-html-clean==0.4.9",
    "warcio==1.8.2",
    "faust-cchardet==3.2.0",
    "python-magic==0.4.27",
)


def run(bench):
    archive = bench.corpora / "web/html.warc.gz"
    f1 = float(subprocess.check_output(peer("extract", "f1", archive.parent)))
    bench.report("main text of web pages: word F1", f1, at_least=0.81)

    for count in (1, 1 + FEWER, 1 + COPIES):
        (folder := bench.work / f"crawl-{count}").mkdir()
        for number in range(count):
            shutil.copyfile(archive, folder / f"a-{number:05}.warc.gz")

    def without_start(tool, env=None, copies=COPIES):
        one, more = (measure(peer("extract", tool, bench.work / f"crawl-{n}"), env) for n in (1, 1 + copies))
        return (more.processor_seconds - one.processor_seconds) * COPIES / copies

    ours = without_start("tokmill")
    bench.report(f"extraction of {COPIES} archives: processor seconds", ours)
    bench.report("extraction: speed against resiliparse alone", without_start("resiliparse") / ours, at_least=0.8)
    theirs = without_start("datatrove", own_packages(NEEDS), FEWER)
    bench.report("extraction: speed against datatrove", theirs / ours, at_least=7)
