# Databricks notebook source
# Counts the Mondays to Fridays of the day's year, up to and including the day.
from datetime import date

from pyspark.sql import functions as F

day = date.fromisoformat(dbutils.widgets.get("day"))

# COMMAND ----------

new_year = day.replace(month=1, day=1)
days = spark.range((day - new_year).days + 1).select(F.date_add(F.lit(new_year), F.col("id").cast("int")).alias("day"))

dbutils.notebook.exit(str(days.where(F.dayofweek("day").between(2, 6)).count()))
