"""The cost of reading a large log, beside that of DuckDB's own grouping of it. Linux only.

    python tools/benchmark_log.py --events 50000000 --nodes 1000000

It writes transfers with an amount, a type and a time to a temporary folder. Nine in ten go to one
of the sender's 20 regular partners. Each row of the table is a process of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

WRITE = """
copy (select 'acct' || i as id, i % 7 as x from range({nodes}) as t(i)) to '{folder}/nodes.csv';
copy (
    select 'acct' || sender as source,
        'acct' || hash(if(hash(i, 1) % 10 = 0, i, hash(sender, hash(i, 2) % 20))) % {nodes}
            as target,
        (hash(i, 3) % 100000 / 100)::decimal(8, 2) as amount,
        ['card', 'wire', 'cash'][(1 + hash(i, 4) % 3)::int] as type,
        timestamp '2024-01-01' + to_seconds(i * 31536000 // {events}) as time
    from (select i, hash(i) % {nodes} as sender from range({events}) as t(i))
) to '{folder}/edges.{format}'
"""
GROUP = """
import duckdb
duckdb.execute("set temp_directory = '{folder}/_spill'; set enable_progress_bar = false")
duckdb.execute(
    "create table grouped as select source, target, %s count(*), sum(amount) "
    "from '{folder}/edges.{format}' group by all"
)
"""
READ = """
from fedgraph.data.loader import SiteLoader
SiteLoader('{folder}', num_clients=1, %s).load()
"""
PROGRAMS = {
    "DuckDB groups by pair, type and day": GROUP % "type, time::date,",
    "fedgraph reads pairs, types and days": READ % "",
    "DuckDB groups by pair": GROUP % "",
    "fedgraph reads pairs": READ % "type_column='none', time_column='none'",
}


def measure(program: str) -> str:
    start, process = time.perf_counter(), subprocess.Popen([sys.executable, "-c", program])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("A measured program failed.")
    seconds = (time.perf_counter() - start, usage.ru_utime + usage.ru_stime)
    return "{:.0f} s | {:.0f} s | {:.1f} GB".format(*seconds, usage.ru_maxrss * 1024 / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=50_000_000)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--format", choices=("csv", "parquet", "jsonl"), default="csv")
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, or the others would start with its peak of memory.
        write = f"import duckdb; duckdb.execute({WRITE.format(folder=folder, **options)!r})"
        subprocess.run([sys.executable, "-c", write], check=True, stdout=subprocess.DEVNULL)
        print("| | Wall time | CPU time | Peak memory |\n| --- | --- | --- | --- |")
        for name, program in PROGRAMS.items():
            print(f"| {name} | {measure(program.format(folder=folder, **options))} |", flush=True)


if __name__ == "__main__":
    main()
