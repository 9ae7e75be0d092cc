"""Traces each node's captures on a Spark executor, ties deliveries to publishes across nodes, and writes Parquet."""

import sys
from collections.abc import Iterator
from typing import Any

from pyspark import StorageLevel
from pyspark.sql import SparkSession

import nodes


def tuples(node: nodes.Node) -> Iterator[tuple[Any, ...]]:
    return (tuple(map(row.get, nodes.COLUMNS)) for row in node.rows())


def main() -> None:
    plan = nodes.plan(__doc__)
    spark = SparkSession.builder.appName("amqp-pcap").getOrCreate()
    spark.sparkContext.addPyFile(nodes.__file__)
    # One task for each node, as its connections go on from file to file.
    rows = spark.sparkContext.parallelize(plan.nodes, len(plan.nodes)).flatMap(tuples)
    schema = ", ".join(f"{name} {kind}" for name, kind in nodes.COLUMNS.items())
    records = spark.createDataFrame(rows, schema, verifySchema=False).persist(StorageLevel.DISK_ONLY)
    records.createOrReplaceTempView("records")
    for note in records.where("event = 'note'").orderBy("source").collect():
        print(f"{note.source}: {note.note}", file=sys.stderr)
    spark.sql(plan.sql).write.parquet(plan.output)
    spark.stop()


if __name__ == "__main__":
    main()
