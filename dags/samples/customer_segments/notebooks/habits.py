# Databricks notebook source
# How long ago each customer was last seen, how often they ordered, and what they spent.
from datetime import date

from pyspark.sql import functions as F

day = date.fromisoformat(dbutils.widgets.get("day"))
folder = dbutils.widgets.get("folder")

# COMMAND ----------

invoices = spark.read.schema("customer_id string, invoice_no string, sale_date date, amount decimal(38, 18)").parquet(
    f"{folder}/invoices"
)

is_order = ~F.col("invoice_no").startswith("C")
habits = invoices.groupBy("customer_id").agg(
    F.datediff(F.lit(day), F.max("sale_date")).cast("int").alias("days_away"),
    F.count(F.when(is_order, 1)).alias("orders"),
    F.sum("amount").alias("spend"),
)
habits.write.mode("overwrite").parquet(f"{folder}/habits")

dbutils.notebook.exit(str(habits.count()))
