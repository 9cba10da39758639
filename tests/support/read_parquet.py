"""Prints some columns of every row in `**/*.parquet`, as pyarrow reads them: FOLDER_OR_PREFIX ENDPOINT TABLE:COLUMNS..."""

import os
import sys

import pyarrow.fs
import pyarrow.parquet

root, endpoint, *tables = sys.argv[1:]
if endpoint:
    keys = {"access_key": os.environ["AWS_ACCESS_KEY_ID"], "secret_key": os.environ["AWS_SECRET_ACCESS_KEY"]}
    files = pyarrow.fs.S3FileSystem(**keys, endpoint_override=endpoint, region="us-east-1")
else:
    files = pyarrow.fs.LocalFileSystem()
for table, columns in (it.split(":") for it in tables):
    for file in files.get_file_info(pyarrow.fs.FileSelector(f"{root}/{table}", allow_not_found=True, recursive=True)):
        if not columns:
            print(table, file.path.removeprefix(f"{root}/{table}/"), sep="\t") if file.is_file else None
        elif file.path.endswith(".parquet"):
            for row in pyarrow.parquet.ParquetFile(file.path, filesystem=files).read().to_pylist():
                cells = (row.get(name) for name in columns.split(","))
                print(table, "|".join("NULL" if cell is None else str(cell) for cell in cells), sep="\t")
