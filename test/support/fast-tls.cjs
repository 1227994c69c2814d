// Left to choose, Node and the API server agree on P-384, which doubles the CPU time of a `vcsync sync`: each watch has
// a connection of its own. The test workers and the processes that they start load this file first.
process.getBuiltinModule('node:tls').DEFAULT_ECDH_CURVE = 'X25519';
