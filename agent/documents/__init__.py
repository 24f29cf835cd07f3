"""The text of PDF, Word, Excel, PowerPoint and HTML files."""
