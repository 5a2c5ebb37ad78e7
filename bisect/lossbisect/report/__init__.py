"""What people read. Reports see only the result."""
