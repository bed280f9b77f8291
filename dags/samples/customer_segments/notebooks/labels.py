# Databricks notebook source
# Names a segment for each customer's scores. The first rule that fits wins.
import json

from pyspark.sql import functions as F

folder = dbutils.widgets.get("folder")

# COMMAND ----------

scores = spark.read.schema("customer_id string, orders bigint, recency int, frequency int, value int").parquet(
    f"{folder}/scores"
)

recent, away = F.col("recency") <= 2, F.col("recency") >= 4
frequent = (F.col("frequency") <= 2) & (F.col("orders") > 1)
valuable = F.col("value") <= 2

segment = (
    F.when(F.col("orders") == 0, "returns_only")
    .when(recent & frequent & valuable, "champion")
    .when(away & valuable, "at_risk")
    .when(F.col("value") == 1, "big_spender")
    .when(frequent, "loyal")
    .when(recent, "recent")
    .when(away, "dormant")
    .otherwise("occasional")
)
segments = scores.select("customer_id", segment.alias("segment"))
segments.write.mode("overwrite").parquet(f"{folder}/segments")

dbutils.notebook.exit(json.dumps(dict(segments.groupBy("segment").count().collect()), sort_keys=True))
