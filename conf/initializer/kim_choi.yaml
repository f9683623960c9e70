# Kim & Choi's Tables 4 and 5.
name: kim_choi
