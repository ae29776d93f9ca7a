//! A recorder that gets too little CPU time or memory.
