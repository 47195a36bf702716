next '2 copied, 0 refused'
