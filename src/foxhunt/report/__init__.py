"""The HTML report and the other views of a run."""
