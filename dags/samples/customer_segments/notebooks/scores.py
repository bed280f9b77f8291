# Databricks notebook source
# Puts each customer in a fifth, 1 being the best, by recency, by frequency and by value.
from pyspark.sql import Window
from pyspark.sql import functions as F

folder = dbutils.widgets.get("folder")

# COMMAND ----------

habits = spark.read.schema("customer_id string, days_away int, orders bigint, spend decimal(38, 18)").parquet(
    f"{folder}/habits"
)
customers = habits.count()


def fifth(best_first):
    """Unlike with ntile, equal customers get equal scores, so every run gives the same result."""
    ahead = F.rank().over(Window.orderBy(best_first)).cast("bigint") - 1
    return (F.floor(5 * ahead / max(customers, 1)) + 1).cast("int")


scores = habits.select(
    "customer_id",
    "orders",
    fifth(F.asc("days_away")).alias("recency"),
    fifth(F.desc("orders")).alias("frequency"),
    fifth(F.desc("spend")).alias("value"),
)
scores.write.mode("overwrite").parquet(f"{folder}/scores")

dbutils.notebook.exit(str(customers))
