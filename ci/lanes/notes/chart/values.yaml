image: localhost:5000/notes:1
# Whether a deleted Note's ConfigMap stays.
leaks: false
# `pre-delete` removes every Note. `post-install` makes a ConfigMap that nothing removes.
hooks: []
