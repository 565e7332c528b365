"""An ordered map over units of work, on threads or on Ray."""
