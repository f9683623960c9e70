# Kim & Choi's multiplicative updates.
name: mu
