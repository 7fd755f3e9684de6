"""`walbridge demo`: the whole pipeline on local servers, in one story with checks."""
