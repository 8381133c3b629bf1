"""The ioh interface, with every workaround that ioh needs."""
