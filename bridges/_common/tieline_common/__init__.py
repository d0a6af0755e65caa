"""What several bundled bridges share.

settings                          the variables that the owner set
rest, http, connection, sockets   talking to a server; each of the first three builds on the next
failures, gaps                    going on after an error, and telling the owner of what was lost
catchup, recent                   fetching what was missed, once
markdown, styles, emoji, times    text and times, between a platform's form and ours
uploads, imports                  files on their way out; a quick start
mail, forge                       whole bridges, less the platform
"""
