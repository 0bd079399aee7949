"""Pure functions over records: statistics, the gate's rules, history, tuning and the MI355X estimate."""
