"""Any timetable as JSON and back, as Airflow stores it with a DAG."""

from airflow.serialization.decoders import decode_timetable
from airflow.serialization.encoders import coerce_to_core_timetable, encode_timetable

__all__ = ["coerce_to_core_timetable", "decode_timetable", "encode_timetable"]
