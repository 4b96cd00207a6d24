"""The paper's network on quicker kernels. Tests hold each against plain torch."""
