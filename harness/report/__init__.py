"""Present runs to people and to other tools: terminal tables, the gate's outputs, the HTML page, and exports."""
