"""What a user can ask for, each with its guards, for the command, the DAG and the dashboard alike."""
