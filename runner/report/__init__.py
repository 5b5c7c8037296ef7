"""One report of one or more runs, as a page or as Markdown. It only formats views."""
