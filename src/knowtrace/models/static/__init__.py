"""Static IRT: an ability that never moves, integrated out on a ladder of quadrature nodes."""
