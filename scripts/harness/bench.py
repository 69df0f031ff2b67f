"""Runs logwake and each database's own tools in turn on the same work, checks each result, and prints ratios."""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import bench_files
import bench_handlers
import bench_kafka
import bench_live
import bench_mysql
import bench_postgres
import bench_queues
import bench_scale
import bench_serve
from contest import PEER, Run

SOURCES = {
    "postgres": (bench_postgres.play, list(bench_postgres.WORKLOADS), bench_postgres.TARGETS),
    "mysql": (bench_mysql.play, list(bench_mysql.WORKLOADS), bench_mysql.TARGETS),
    "kafka": (bench_kafka.play, bench_kafka.WORKLOADS, bench_kafka.TARGETS),
    "queues": (bench_queues.play, bench_queues.WORKLOADS, bench_queues.TARGETS),
    "handlers": (bench_handlers.play, bench_handlers.WORKLOADS, bench_handlers.TARGETS),
    "files": (bench_files.play, bench_files.WORKLOADS, bench_files.TARGETS),
    "scale": (bench_scale.play, list(bench_scale.WORKLOADS), bench_scale.TARGETS),
}
MEASURES = {**bench_live.MEASURES, "serve": bench_serve.idle}


def report(rounds: dict[tuple[str, int], list[dict[str, Run]]]) -> None:
    print("| workload | into | thousand rows/s | peer's | ratio | range | CPU s | peer's | peak MB | start s |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for (workload, rows), results in rounds.items():
        for target in sorted(set(results[0]) - {PEER}):
            runs = [result[target] for result in results]
            peers = [peer for result in results if (peer := result[target].own_peer or result.get(PEER))]
            ratios = [peer.seconds / run.seconds for peer, run in zip(peers, runs, strict=False)]
            cells = [workload, target, rate(rows, runs), rate(rows, peers)]
            cells += [f"{statistics.median(ratios):.2f}", f"{min(ratios):.2f}-{max(ratios):.2f}"] if peers else ["", ""]
            cells += [cpu(runs), cpu(peers)]
            cells.append(f"{max(run.peak_mb or 0 for run in runs):.0f}")
            cells.append(median([run.start_seconds for run in runs]))
            print(f"| {' | '.join(cells)} |")


def rate(rows: int, runs: list[Run]) -> str:
    thousands = rows / 1000 / statistics.median(run.seconds for run in runs) if runs else None
    return "" if thousands is None else f"{thousands:.0f}" if thousands >= 10 else f"{thousands:.2g}"


def cpu(runs: list[Run]) -> str:
    """Blank for a peer that works inside a server."""
    return median([run.cpu_seconds for run in runs])


def median(figures: list[float | None]) -> str:
    known = [figure for figure in figures if figure is not None]
    return f"{statistics.median(known):.1f}" if known else ""


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    groups = [*SOURCES, *MEASURES]
    parser.add_argument("--sources", nargs="+", choices=groups, default=groups)
    workloads = sorted({workload for _, workloads, _ in SOURCES.values() for workload in workloads})
    targets = sorted({target for _, _, targets in SOURCES.values() for target in targets})
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--targets", nargs="+", choices=targets, default=targets)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    rounds: dict[tuple[str, int], list[dict[str, Run]]] = defaultdict(list)
    try:
        for source in [group for group in options.sources if group in SOURCES]:
            play, workloads, targets = SOURCES[source]
            targets = [target for target in targets if target in options.targets]
            for workload in [workload for workload in workloads if workload in options.workloads and targets]:
                # It measures memory, which has no peer and hardly varies.
                for turn in range(1 if workload == "transaction" else options.rounds):
                    print(f"{source}, {workload}, round {turn + 1}", file=sys.stderr)
                    with tempfile.TemporaryDirectory() as folder:
                        for (name, rows), result in play(workload, options.rows, targets, Path(folder), turn).items():
                            rounds[f"{source} {name}", rows].append(result)
    finally:
        report(rounds)
    for measure in [group for group in options.sources if group in MEASURES]:
        print()
        MEASURES[measure](options.rounds)


if __name__ == "__main__":
    main()
