-- One backend's concurrency permits. Each replica reports its whole state each time, so neither a lost reply nor
-- a restart of this server leaves a count wrong. Times are in microseconds.
local me = ARGV[1]
local concurrency, in_flight, waiting, lease = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]

-- A replica that has stopped asking keeps its permits for the lease, and its queue position only this long.
local QUEUE_POSITION_KEPT = 500000

local free, own_since, others = concurrency - in_flight, now, {}
local fields = redis.call('HGETALL', KEYS[1])
for i = 1, #fields, 2 do
    local held, wanted, since, seen = cmsgpack.unpack(fields[i + 1])
    if fields[i] == me then
        own_since = wanted > 0 and since or now
    elseif now - seen > lease * 1000 then
        redis.call('HDEL', KEYS[1], fields[i])
    else
        free = free - held
        if wanted > 0 and now - seen < QUEUE_POSITION_KEPT then
            table.insert(others, { wanted = wanted, since = since })
        end
    end
end

-- Those that have waited longer get their share first, and one that is served goes to the back.
local share = math.ceil(concurrency / (#others + 1))
for _, other in ipairs(others) do
    if other.since < own_since then
        free = free - math.min(other.wanted, share)
    end
end
local granted = math.max(math.min(free, waiting), 0)

if in_flight + waiting == 0 then
    redis.call('HDEL', KEYS[1], me)
else
    redis.call('HSET', KEYS[1], me, cmsgpack.pack(in_flight + granted, waiting - granted, granted > 0 and now or own_since, now))
    redis.call('PEXPIRE', KEYS[1], ARGV[5])
end
return granted
