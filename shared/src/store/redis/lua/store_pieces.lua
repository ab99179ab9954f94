-- After how long to keep the pieces, and to spare them from trimming, come the pieces.
store_pieces(3, #ARGV, ARGV[1], whole(clock() + ARGV[2]))
return 1
