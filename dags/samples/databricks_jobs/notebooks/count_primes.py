# Databricks notebook source
# Counts the primes below a number, by joining the candidates with their possible divisors.
from math import isqrt

from pyspark.sql import functions as F

below = int(dbutils.widgets.get("below"))

# COMMAND ----------

numbers = spark.range(2, below).select(F.col("id").alias("number"))
divisors = spark.range(2, isqrt(below) + 1).select(F.col("id").alias("divisor"))
divides = (F.col("number") % F.col("divisor") == 0) & (F.col("divisor") < F.col("number"))

dbutils.notebook.exit(str(numbers.join(divisors, divides, "left_anti").count()))
