"""The stream that keeps the index of titles, for Lambda or for `singletable listen`.

singletable listen examples.daintree.indexer:stream --env local
"""

import os
import sqlite3

from examples.daintree.search import TitleIndex, cluster_index
from models.daintree import table
from models.daintree_client import Daintree
from singletable.streams import Stream

if url := os.environ.get("DAINTREE_SEARCH_URL"):
    from opensearchpy import OpenSearch

    stream = Stream(table)
    stream.keep(cluster_index(Daintree(), OpenSearch(url)))
else:
    stream = TitleIndex(sqlite3.connect(os.environ.get("DAINTREE_TITLES", "titles.sqlite3"))).stream

lambda_handler = stream.handle
