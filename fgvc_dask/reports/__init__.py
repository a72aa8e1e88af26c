"""A finished run as one web page. `page` renders what each job's module gathers."""
