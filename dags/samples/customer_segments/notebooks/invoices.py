# Databricks notebook source
# One row for each invoice of each customer, up to the day.
from datetime import date

from pyspark.sql import functions as F

day = date.fromisoformat(dbutils.widgets.get("day"))
folder = dbutils.widgets.get("folder")

# COMMAND ----------

sales = spark.read.schema("sale_date date, invoice_no string, customer_id string, amount decimal(38, 18)").parquet(
    f"{folder}/sales.parquet"
)

invoices = (
    sales.where(F.col("sale_date") <= F.lit(day))
    .groupBy("customer_id", "invoice_no")
    .agg(F.max("sale_date").alias("sale_date"), F.sum("amount").alias("amount"))
)
invoices.write.mode("overwrite").parquet(f"{folder}/invoices")

dbutils.notebook.exit(str(invoices.count()))
