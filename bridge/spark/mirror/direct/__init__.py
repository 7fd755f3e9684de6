"""Writes the ordinary work of all tables in one Spark job, without Spark SQL, whose planning costs more than the rows.

`writer` and `commit` run on the driver, the rest on the executors. Whatever is large, unusual or wrong is declined.
`TableBatch` then writes that table, with the same result, or says what the trouble is.
"""
