-- Marks new keys with the format in ARGV[1]. Returns their format, and the server's time.

redis.call("SET", KEYS[1], ARGV[1], "NX")
local time = redis.call("TIME")
return { redis.call("GET", KEYS[1]), time[1] * 1000 + math.floor(time[2] / 1000) }
