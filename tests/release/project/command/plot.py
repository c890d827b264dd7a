print("a figure")
