"""What is derived from results: tables, the plot, comparisons and the form that can be shared."""
