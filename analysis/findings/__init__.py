"""What is said and shown of a run or a sweep. The terminal, reports and the dashboard ask here."""
