"""The plant: simulated or real, its safety logic, and its process."""
