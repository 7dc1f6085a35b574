"""`report.html`: one interactive file that opens offline."""
