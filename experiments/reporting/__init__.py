"""Results as people read them: tables, Markdown, and curves of convergence."""
