"""`report.html`, from which one chooses limits."""
