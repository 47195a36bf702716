next '2 copied, 0 refused' '(chain demo, 6 receipts'
