"""Files of patients become tables: delimited text, workbooks, Stata, SPSS, SAS and Parquet."""
