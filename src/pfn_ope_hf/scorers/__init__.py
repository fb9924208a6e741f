"""What answers an experiment's requests for labels: functions, metrics, judges, frameworks' graders and raters."""
