"""Traces each node's captures, ties deliveries to publishes across nodes in DuckDB, and writes one Parquet file."""

import json
import sys
import tempfile
from pathlib import Path

import duckdb

import nodes


def main() -> None:
    plan = nodes.plan(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder, "rows.jsonl")
        with rows.open("w") as out:
            out.writelines(json.dumps(row) + "\n" for node in plan.nodes for row in node.rows())
        database = duckdb.connect(config={"temp_directory": folder})
        database.read_json(str(rows), columns=nodes.COLUMNS, format="newline_delimited").create("records")
        for source, note in database.sql("SELECT source, note FROM records WHERE event = 'note'").fetchall():
            print(f"{source}: {note}", file=sys.stderr)
        database.sql(plan.sql).write_parquet(plan.output)


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError) as error:
        sys.exit(str(error))
